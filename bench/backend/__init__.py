"""cbindex as the back end of scikit-learn, Dask and ann-benchmarks."""
