"""AlphaGo's stages, and the pipeline that runs them in order."""
