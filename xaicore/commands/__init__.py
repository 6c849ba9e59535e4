"""The commands of the command line. Heavy libraries load only once a command runs."""
