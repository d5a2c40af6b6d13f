"""Plain Python outer loops, one method a file. `auto` chooses among them."""
