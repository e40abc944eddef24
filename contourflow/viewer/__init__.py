"""The page that shows and steers a running graph."""
