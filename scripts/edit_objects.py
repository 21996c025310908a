"""The command `optionchain edit-objects`. Run it with --help for its flags."""

from optionchain.cli import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("edit-objects"))
