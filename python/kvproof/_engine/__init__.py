"""What checking any whole engine needs."""
