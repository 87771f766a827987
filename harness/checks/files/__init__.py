"""`file`, `tree`, `licenses` and `credentials`: what the image's files hold."""
