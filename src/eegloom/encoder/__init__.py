"""The encoder, which learns without labels to fill in hidden patches of any electrode layout."""
