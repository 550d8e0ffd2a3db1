"""Write a session's gist by rules alone: sentences quoted from it, with who said them and when."""
