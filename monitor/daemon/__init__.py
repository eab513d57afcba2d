"""`outlierd run`: the engine's stages, joined by Kafka. Every worker runs each stage in a thread of its own.

    input -> router =samples=> scorer =events=> fleet =alerts=> status (the page), notifier

`delivery` tells how this survives crashes.
"""
