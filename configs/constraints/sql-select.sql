-- One SQL SELECT statement, with joins, grouping, ordering and subqueries.
*
