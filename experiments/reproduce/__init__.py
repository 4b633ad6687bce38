"""`oni reproduce`: the published experiments, each with a report that says whether its claim held."""
