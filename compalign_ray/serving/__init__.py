"""Answer JSON over HTTP with an exported model."""
