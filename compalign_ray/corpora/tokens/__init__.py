"""From texts to tokens, trees and vocabulary ids."""
