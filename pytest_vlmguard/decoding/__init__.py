"""Reading disguised text: for the `unmask` defence, and for finding leaked secrets."""
