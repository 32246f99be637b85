"""What every layer needs: errors, argument checks, wording, threads, files and progress."""
