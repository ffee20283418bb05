"""tanimoto: kernel ridge regression on the Tanimoto similarity of molecules."""
