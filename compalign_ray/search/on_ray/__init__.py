"""Run trials on Ray Tune. No other package imports Ray."""
