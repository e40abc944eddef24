"""The page that shows and controls a running graph."""
