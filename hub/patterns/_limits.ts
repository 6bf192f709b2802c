/**
 * The longest topic, in UTF-8 bytes, that every pattern is sure to be tested against. The hub must
 * refuse to publish a longer one, or a subscriber could miss it.
 */
export const MAX_TOPIC_LENGTH = 4096;
