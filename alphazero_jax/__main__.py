"""`python -m alphazero_jax`."""

from alphazero_jax.cli.main import main

if __name__ == "__main__":
    main()
