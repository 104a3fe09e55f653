"""What an app would ship: transports, safeguards and the life cycle around them."""
