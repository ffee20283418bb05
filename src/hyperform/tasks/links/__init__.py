"""Link prediction: how links are split, how held-out links are ranked, and the table of predictions."""
