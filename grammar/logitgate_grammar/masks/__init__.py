"""Which tokens may come next: llguidance, the Lark that is written for it, and rows of bits."""
