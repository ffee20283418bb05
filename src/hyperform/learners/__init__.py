"""Everything that fits and predicts.

A model is a name, such as "hkn", with a class of options. `registry` lists the models of each task, and `defaults`
says which one is used. The options make a `base.Learner`. They import no torch, so that --help and `inspect` need none.
"""
