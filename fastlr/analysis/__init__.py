"""Understanding a fitted model: how good it is, what it says, and pictures of both."""
