"""FairGen and TIW: density ratios, diffusion models that train under them, and their samples."""
