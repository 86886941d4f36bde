"""What is stored on disk: checkpoints, the folder of a run, and recurrentjs files."""
