"""What the tests share: inputs, expected results and checks."""
