"""What every part needs: errors, files, progress, processes and settings."""
