"""What a run keeps on disk: its folder, its ledger, its steps and its stages."""
