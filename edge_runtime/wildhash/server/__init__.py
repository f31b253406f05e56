"""The HTTP API and the web app: they parse, call `Library`, and answer."""
