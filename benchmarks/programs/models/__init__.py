"""The peers' models. They read the data as the files have them, so indices start at 1."""
