"""The web app for a directory of sites: pages, a JSON API and console endpoints."""
