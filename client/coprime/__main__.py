from coprime.cli.app import app

app(prog_name="coprime")
