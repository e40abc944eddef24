"""The review page: what the cameras saw, from their result folders. See docs/review.md."""
