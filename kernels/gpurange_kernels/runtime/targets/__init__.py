"""What turns a kernel into machine code and runs it."""
