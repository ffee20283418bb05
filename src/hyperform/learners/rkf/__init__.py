"""rkf: thousands of random k-forms, with a ridge head that is fitted in closed form."""
