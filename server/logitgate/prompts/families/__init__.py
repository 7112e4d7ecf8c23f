"""How each family of models writes its calls and its thinking."""
