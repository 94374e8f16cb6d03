"""C++ Generators: finding them in a file, compiling it, and running them in a worker."""
