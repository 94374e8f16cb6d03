"""Turns scenes into pixels, files and pages. Nothing else imports OpenCV."""
