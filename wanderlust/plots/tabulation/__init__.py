"""Result and status tables, and their output formats."""
