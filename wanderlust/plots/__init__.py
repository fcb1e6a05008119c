"""Figures, tables and the HTML report, built from run directories without importing torch."""
