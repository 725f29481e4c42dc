import atexit
import gc

from coprime.cli.app import app


def main() -> None:
    # Imports make 100,000 objects that last until the end. Searching them for garbage, as they
    # load and again at exit, would take a fifth of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    app(prog_name="coprime")


if __name__ == "__main__":
    main()
