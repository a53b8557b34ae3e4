"""The fastregions command."""
