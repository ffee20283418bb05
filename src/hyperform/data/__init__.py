"""The types of data set, their readers, splits and preprocessing. Nothing here is public: use `hyperform.fit`."""
