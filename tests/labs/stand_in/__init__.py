"""What the stand-ins for LSF and PBS share: hosts made of namespaces, and commands that are clients of a thread."""
