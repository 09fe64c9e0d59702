"""What every layer shares: errors, options, the policy, findings and the verdict."""
