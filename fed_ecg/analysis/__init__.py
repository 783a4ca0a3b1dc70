"""One recording in, labelled beats and events out."""
