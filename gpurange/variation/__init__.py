"""How the good scans of a part vary, and how far another scan lies outside that. Teaching and inspection use it."""
