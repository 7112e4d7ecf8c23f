# Faster steps on a CPU, for a slower start. It needs a C++ compiler.
engine:
  enforce-eager: false
