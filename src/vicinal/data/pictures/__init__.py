"""Pictures and folders of files, as rows."""
