from backstory.cli import run

run()
