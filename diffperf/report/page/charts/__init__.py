"""How figures look and are drawn."""
