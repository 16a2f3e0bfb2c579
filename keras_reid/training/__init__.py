"""The stages of residual transfer learning."""
